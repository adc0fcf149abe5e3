"""Assets and their events, as DAGs declare them and as producers and S3 send them. Pure."""
