-- Format 1. docs/formats.md describes it. Times are seconds on the local clock, counted as if it showed UTC.
CREATE TABLE settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    digest BLOB NOT NULL,
    problem TEXT
);
CREATE INDEX files_by_digest ON files (digest);
CREATE INDEX files_with_problems ON files (id) WHERE problem IS NOT NULL;

-- AUTOINCREMENT: the number of a forgotten person or sighting never goes to another.
CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, exemplars BLOB, vector BLOB);

CREATE TABLE visits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person INTEGER REFERENCES people,  -- NULL until it is grouped
    scene INTEGER REFERENCES files,  -- the scene's first file; NULL for an enrolled photo
    start REAL NOT NULL,
    end REAL NOT NULL,
    first_box TEXT NOT NULL
);
CREATE INDEX visits_by_person ON visits (person);
CREATE INDEX visits_by_scene ON visits (scene);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    visit INTEGER NOT NULL REFERENCES visits ON DELETE CASCADE,
    file INTEGER REFERENCES files,
    photo BLOB,  -- the path of an enrolled photo, which has no file
    camera TEXT NOT NULL,
    time REAL NOT NULL,
    offset REAL,
    box TEXT NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX sightings_by_visit ON sightings (visit);
CREATE INDEX sightings_by_file ON sightings (file);

CREATE TABLE crops (id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, image BLOB NOT NULL, signature BLOB NOT NULL);

-- Where erased visits were, so that reading their file again does not bring them back.
CREATE TABLE erased (file INTEGER NOT NULL REFERENCES files, digest BLOB NOT NULL, offset REAL, box TEXT NOT NULL);
CREATE INDEX erased_by_file ON erased (file);
CREATE INDEX erased_by_digest ON erased (digest);

CREATE VIEW seen AS
SELECT sightings.id, coalesce(path, photo) AS source, camera, time, offset, box, visit, person, name, file IS NULL AS enrolled
FROM sightings JOIN visits ON visits.id = visit LEFT JOIN people ON people.id = person LEFT JOIN files ON files.id = file;
