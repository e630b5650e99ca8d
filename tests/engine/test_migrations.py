from importlib.resources import files


def test_each_migration_has_a_number_of_its_own():
    """Of two with one number, only one would be applied, and git sees no conflict between them."""
    folder = files("memtrial_memory.db") / "migrations"
    numbers = sorted(int(file.name[:4]) for file in folder.iterdir() if file.name.endswith(".sql"))
    assert numbers == list(range(1, len(numbers) + 1))
