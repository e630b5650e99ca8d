"""Bedrock's answers as they are on the wire, for a JsonServer behind real boto3."""

from support.model_server import Response

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/nonexistent",
    "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
}


def environment(server):
    return {**CREDENTIALS, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server.url}


def converse(*blocks, delay=0, **usage):
    message = {"role": "assistant", "content": [{"text": b} if isinstance(b, str) else b for b in blocks]}
    usage = {"inputTokens": 30, "outputTokens": 5, "totalTokens": 35, **usage}
    body = {"output": {"message": message}, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}}
    return Response(200, body, delay=delay)


def tool_use(name, arguments):
    return {"toolUse": {"toolUseId": "1", "name": name, "input": arguments}}


def failure(status, kind, message):
    return Response(status, {"message": message}, {"x-amzn-ErrorType": f"{kind}Exception"})
