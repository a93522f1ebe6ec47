"""What a router keeps on disk: the journal, failed events, positions and keyed state."""
