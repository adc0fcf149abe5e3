"""The requests to DynamoDB, S3 and SQS, and the executor that carries out the rules' plans."""
