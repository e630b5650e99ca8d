from xmlrpc.client import ServerProxy

from memtrial import Request, Unavailable
from memtrial.plugins import AgentType


class XmlRpcAgent(AgentType):
    url: str
    method: str = "decide"
    api_key: str = ""

    def answer(self, request: Request):
        headers = [("X-Api-Key", self.api_key)]
        try:
            with ServerProxy(self.url, headers=headers) as server:
                return getattr(server, self.method)(dict(request.case), request.memory)
        except OSError as error:
            raise Unavailable(str(error)) from error
