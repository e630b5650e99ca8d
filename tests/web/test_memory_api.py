from memtrial_memory import Claim


def test_users_are_searched_in_the_database(app):
    names = ["ana", "Diana", 'o"neil', "ÉMILE", "a.*[b]", *(f"u{number}" for number in range(30))]
    app.memory.believe_all(Claim("k", "A text.", metadata={"user_id": name}) for name in names)
    app.memory.scoped(user_id="decider").decide("Go.")
    app.memory.erase(where={"user_id": "u29"})
    first = app.get("users", limit=3)
    assert (first["total"], first["users"]) == (35, ["u0", "u1", "u2"])
    assert app.get("users", offset=40) == {"total": 35, "users": []}
    found = {"ANA": ["ana", "Diana"], '"': ['o"neil'], "émi": ["ÉMILE"], "*[": ["a.*[b]"], ".": ["a.*[b]"]}
    for search, users in (found | {"user_id": [], "?": [], "dec": ["decider"]}).items():
        assert app.get("users", containing=search)["users"] == users
    assert "not text" in app.get("users", 400, containing="a\0")["error"]
