"""Turning an error of AWS or of the file system into one sentence for the user."""

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

DENIED = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
FOR_DEV = "To reach `stillair dev` instead, source the file reach.sh that it names as it starts."


def is_denied(error: Exception) -> bool:
    return isinstance(error, ClientError) and error.response.get("Error", {}).get("Code") in DENIED


def explain(error: Exception) -> str | None:
    cause = str(error).rstrip(".")
    match error:
        case NoCredentialsError():
            fix = "sign in, or choose a profile with --profile or $AWS_PROFILE"
            return f"There are no AWS credentials: {fix}. {FOR_DEV}"
        case NoRegionError():
            fix = "give --region, $AWS_DEFAULT_REGION, or region in stillair.toml"
            return f"No AWS region is set: {fix}. {FOR_DEV}"
        case ClientError() if is_denied(error):
            said = " ".join(error.response["Error"].get("Message", "").split()).rstrip(".")
            return (
                f"AWS denied {error.operation_name} ({said}): check the stack's name and, since its "
                "ViewerPolicy allows only the API and `stillair ui`, use a role that has its ReaderPolicy, "
                "PublisherPolicy or OperatorPolicy."
            )
        case BotoCoreError() | ClientError():
            advice = "Check the AWS profile and region or, for a local stack, that `stillair dev` is running."
            return f"{cause}. {advice}"
        case OSError(filename=str()):
            return f"{error.filename}: {error.strerror}."
    return None
