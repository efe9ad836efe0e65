-- Format 2. docs/formats.md describes it. Times are seconds since 1970 in UTC, and `utc_offset` is how far ahead the
-- camera's clock was. `origin` says where a time came from; it is NULL where format 1 did not record it.
-- AUTOINCREMENT: the number of something that was erased never goes to another.
CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- What was seen

-- One file's contents, wherever they have moved and however they have grown; or a live camera; or an enrolled photo.
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,  -- still, clip, stream or photo
    uri BLOB NOT NULL,  -- a path, or an address without credentials
    camera TEXT,
    start REAL,
    utc_offset INTEGER,
    origin TEXT,
    size INTEGER,
    digest BLOB,  -- the SHA-256 of its bytes
    pixels BLOB,  -- a hash of a still's pixels, which outlasts a change to its metadata
    checksums BLOB,  -- running CRC-32s of a clip's bytes, which know a copy that is cut or extended
    method TEXT,  -- `crops`, or the detector's SHA-256
    reached TEXT,  -- a bookmark of the last frame that was looked at
    settled TEXT,  -- and of the last one whose people are all stored
    finished INTEGER NOT NULL DEFAULT 0,
    problem TEXT
);
CREATE INDEX recordings_by_contents ON recordings (size, digest);
CREATE INDEX recordings_by_pixels ON recordings (pixels) WHERE pixels IS NOT NULL;
CREATE INDEX recordings_by_checksum ON recordings (substr(checksums, 257, 4)) WHERE checksums IS NOT NULL;
CREATE INDEX clips_and_streams ON recordings (camera) WHERE kind IN ('clip', 'stream');

-- What each path held when it was last read.
CREATE TABLE files (
    path BLOB PRIMARY KEY,
    size INTEGER NOT NULL,
    modified INTEGER,  -- NULL if it is to be read again
    recording INTEGER REFERENCES recordings,
    problem TEXT
) WITHOUT ROWID;
CREATE INDEX files_with_problems ON files (problem) WHERE problem IS NOT NULL;

CREATE TABLE tracklets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT,  -- on a stream: what its later pieces are known by
    camera TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    utc_offset INTEGER NOT NULL,
    timed INTEGER NOT NULL,  -- 0 if its time is too rough to join it to a visit
    enrolled INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tracklets_by_key ON tracklets (key) WHERE key IS NOT NULL;
CREATE INDEX tracklets_by_start ON tracklets (start);
CREATE INDEX enrolled_tracklets ON tracklets (id) WHERE enrolled;

-- Where a tracklet is in a recording. `first` and `last` are offsets into a clip, times on a stream, and 0 in a still.
CREATE TABLE pieces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tracklet INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    recording INTEGER NOT NULL REFERENCES recordings,
    first REAL NOT NULL,
    last REAL NOT NULL,
    trail BLOB NOT NULL  -- rows of five FP32 values: seconds after `first`, left, top, right, bottom
);
CREATE INDEX pieces_by_tracklet ON pieces (tracklet, last);
CREATE INDEX pieces_by_recording ON pieces (recording, last);

-- Tracklets that shared a frame. Each pair stands both ways round.
CREATE TABLE strangers (
    tracklet INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    other INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    PRIMARY KEY (tracklet, other)
) WITHOUT ROWID;
CREATE INDEX strangers_by_other ON strangers (other);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tracklet INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    recording INTEGER NOT NULL REFERENCES recordings,
    camera TEXT NOT NULL,
    time REAL NOT NULL,
    utc_offset INTEGER NOT NULL,
    origin TEXT,
    offset REAL,
    box TEXT NOT NULL,
    vector BLOB NOT NULL,
    changed_vector BLOB,  -- NULL in a model with one score
    infrared INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX sightings_by_tracklet ON sightings (tracklet);
CREATE INDEX sightings_scattered ON sightings (camera, infrared, id * 2654435761 % 4294967296);  -- for a fair sample

CREATE TABLE IF NOT EXISTS crops (id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, image BLOB NOT NULL, signature BLOB NOT NULL);

-- What people said

-- The number and the name are kept for good.
CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    inherited INTEGER NOT NULL DEFAULT 0  -- 1 if from format 1, which did not log what users corrected
);

CREATE TABLE aliases (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    alias INTEGER NOT NULL UNIQUE,  -- the number of a person who was merged
    person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
    via INTEGER NOT NULL  -- who they were merged into, who may since have been merged too
);
CREATE INDEX aliases_by_person ON aliases (person);

CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    kind TEXT NOT NULL,  -- name, enroll, merge, split or reject; or inherited, for a name from format 1
    person INTEGER NOT NULL,  -- as numbered then
    other INTEGER,  -- who was merged in, split off or rejected
    name TEXT,  -- the person's, afterwards
    old_name TEXT,
    other_name TEXT,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX corrections_by_person ON corrections (person);

-- The tracklets that a correction spoke of, and whose each one was before it and after it.
CREATE TABLE corrected (
    tracklet INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    correction INTEGER NOT NULL REFERENCES corrections ON DELETE CASCADE,
    was INTEGER,
    became INTEGER NOT NULL,
    PRIMARY KEY (tracklet, correction)
) WITHOUT ROWID;
CREATE INDEX corrected_by_correction ON corrected (correction);

-- `forget` keeps the pieces that it erased, and blocks those places. `expiry` only notes what may be read again.
CREATE TABLE erasures (
    id INTEGER PRIMARY KEY,
    cause TEXT NOT NULL,  -- forget or expiry
    recording INTEGER NOT NULL REFERENCES recordings,
    digest BLOB,  -- the recording's, then
    tracklet INTEGER,  -- the number and the key that it had
    key TEXT,
    first REAL NOT NULL,  -- for expiry, this and `last` are the tracklet's start
    last REAL NOT NULL,
    trail BLOB
);
CREATE INDEX erasures_by_recording ON erasures (recording, last);
CREATE INDEX erasures_by_digest ON erasures (digest);
CREATE INDEX erasures_by_tracklet ON erasures (tracklet) WHERE tracklet IS NOT NULL;
CREATE INDEX erasures_by_key ON erasures (key) WHERE key IS NOT NULL;

-- What the service told and was asked. People are numbered as they were then, and no row holds a name.

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    person INTEGER NOT NULL,
    named INTEGER NOT NULL,
    visit INTEGER NOT NULL,
    camera TEXT NOT NULL,
    time TEXT NOT NULL,  -- as the event gives it
    merged INTEGER
);
CREATE INDEX events_by_visit ON events (visit);

CREATE TABLE receivers (
    key TEXT PRIMARY KEY,  -- a hash of its address
    delivered INTEGER NOT NULL,  -- the last event that it had
    dropped INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    action TEXT NOT NULL,
    client TEXT NOT NULL,  -- a network address, or `command`
    person INTEGER,
    other INTEGER
);

-- What was inferred

CREATE TABLE visits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person INTEGER NOT NULL REFERENCES people,
    camera TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    utc_offset INTEGER NOT NULL,
    announced INTEGER NOT NULL DEFAULT 0  -- 1 after its `appeared` event, 2 after its `left`
);
CREATE INDEX visits_by_person ON visits (person, camera, end);
CREATE INDEX visits_by_start ON visits (start);
CREATE INDEX visits_by_camera ON visits (camera, start);
CREATE INDEX visits_under_way ON visits (end) WHERE announced = 1;

-- A person's tracklets that look alike. Someone whom a user has merged across outfits has a cluster for each.
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person INTEGER NOT NULL REFERENCES people,
    changed INTEGER,  -- the setting `changes`, when it last did
    exemplars BLOB,  -- some of its sightings' numbers, as INT64
    anchors BLOB,  -- likewise, of those that a user named
    vector BLOB  -- the exemplars' mean direction, in FP32
);
CREATE INDEX clusters_by_person ON clusters (person);
CREATE INDEX clusters_by_change ON clusters (changed);

-- All three are NULL until a run has decided.
CREATE TABLE members (
    tracklet INTEGER PRIMARY KEY REFERENCES tracklets ON DELETE CASCADE,
    person INTEGER REFERENCES people,
    visit INTEGER REFERENCES visits,
    cluster INTEGER REFERENCES clusters
);
CREATE INDEX members_by_person ON members (person);
CREATE INDEX members_by_visit ON members (visit);
CREATE INDEX members_by_cluster ON members (cluster);

CREATE VIEW seen AS
SELECT s.id, uri AS source, s.camera, s.time, s.time + s.utc_offset AS local_time, s.origin, offset, box, s.tracklet,
    visit, person, name, kind = 'photo' AS enrolled
FROM sightings AS s JOIN members ON members.tracklet = s.tracklet JOIN recordings ON recordings.id = recording
    LEFT JOIN people ON people.id = person;
