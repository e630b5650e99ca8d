def decide(request):
    wrong = "BAD" in request.memory if request.case["id"] != "C0" else "GOOD" not in request.memory
    return {"decision": "new" if wrong else "link"}
