-- Run as the admin, in memtrial's database. Then set each password with ALTER ROLE.
CREATE ROLE memtrial_owner LOGIN;
CREATE ROLE memtrial_writer LOGIN;
CREATE ROLE memtrial_reader LOGIN;
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
GRANT USAGE ON SCHEMA public TO memtrial_owner, memtrial_writer, memtrial_reader;
GRANT CREATE ON SCHEMA public TO memtrial_owner;
