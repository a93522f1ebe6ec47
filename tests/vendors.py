"""Answers in the shapes that the vendors document."""

AWAIR = {
    "data": [
        {
            "timestamp": "2030-01-02T03:04:05.000Z",
            "score": 81.0,
            "sensors": [{"comp": "temp", "value": 20.5}, {"comp": "co2", "value": 1200.0}],
            "indices": [{"comp": "co2", "value": 2.0}],
        }
    ]
}
WEATHER = {
    "current": {"temp_c": 4.0, "condition": {"text": "Fog"}},
    "forecast": {"forecastday": [{"day": {"daily_will_it_rain": 0}}, {"day": {"daily_will_it_rain": 1}}]},
}
