class Writer:
    def __init__(self, options, folder):
        self.keep, self.said = options["keep"], []

    def add(self, session, scope):
        self.said += [{"text": f"Lives in {each.content}", "sources": [each.id]} for each in session.messages]

    def search(self, query, scope, k):
        return self.entries(scope)

    def entries(self, scope):
        return self.said[-1:] if self.keep == "last" else self.said[:1]


def answer(request):
    return {"city": request.entries[0].text.split()[-1]}
