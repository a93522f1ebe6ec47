def explain(request):
    if request["status"] == 401:
        return f"{request['time']}  {request['client']} keeps failing to log in"
    return f"{request['time']}  {request['path']} answered {request['status']}"
