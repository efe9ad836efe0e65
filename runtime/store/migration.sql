-- From format 1, whose tables are named old_*. Its times were on the local clock, and each of its visits was one track.

-- A file's camera and start were stored only on its sightings.
INSERT INTO recordings (id, kind, uri, camera, start, utc_offset, size, digest, finished, problem)
SELECT f.id, iif(is_clip(path), 'clip', 'still'), path, camera, start - offset_at(start), offset_at(start), size,
    digest, problem IS NULL, problem
FROM old_files AS f LEFT JOIN (
    SELECT file, camera, min(time - coalesce(offset, 0)) AS start FROM old_sightings GROUP BY file
) ON file = f.id;

-- Files that could not be read are tried again, since later releases read more.
INSERT INTO files SELECT path, size, iif(problem IS NULL, modified, NULL), id, problem FROM old_files;

-- Each enrolled photo becomes a recording, numbered after the files.
INSERT INTO recordings (id, kind, uri, camera, finished)
SELECT id + (SELECT coalesce(max(id), 0) FROM old_files), 'photo', photo, camera, 1 FROM old_sightings WHERE file IS NULL;

INSERT INTO tracklets (id, camera, start, end, utc_offset, timed, enrolled)
SELECT id, camera, first - offset_at(first), last - offset_at(first), offset_at(first), timed, enrolled
FROM (
    SELECT v.id, camera, offset IS NOT NULL AS timed, file IS NULL AS enrolled,
        min(time + coalesce(v.start - offset, 0)) AS first, max(time + coalesce(v.end - offset, 0)) AS last
    FROM old_visits AS v JOIN old_sightings ON visit = v.id GROUP BY v.id
);

INSERT INTO sightings (id, tracklet, recording, camera, time, utc_offset, offset, box, vector, infrared)
SELECT id, visit, coalesce(file, id + (SELECT coalesce(max(id), 0) FROM old_files)), camera, time - offset_at(time),
    offset_at(time), offset, box, vector, (SELECT shows_infrared(image) FROM crops WHERE crops.id = s.id) IS 1
FROM old_sightings AS s;

INSERT INTO pieces (tracklet, recording, first, last, trail)
SELECT visit, file, 0, 0, trail_of(0, 0, box, '[]') FROM old_sightings WHERE file IS NOT NULL AND offset IS NULL;

INSERT INTO pieces (tracklet, recording, first, last, trail)
SELECT visit, file, start, end, trail_of(start, end, first_box, json_group_array(json_array(offset, json(box))))
FROM old_sightings JOIN old_visits AS v ON v.id = visit WHERE offset IS NOT NULL GROUP BY visit;

INSERT INTO strangers
SELECT one.id, other.id FROM old_visits AS one JOIN old_visits AS other ON other.scene = one.scene
WHERE one.start >= 0 AND other.id != one.id AND other.start <= one.end AND one.start <= other.end
    AND one.id IN (SELECT id FROM tracklets) AND other.id IN (SELECT id FROM tracklets);

INSERT INTO people SELECT id, name, 1 FROM old_people;

INSERT INTO clusters SELECT id, id, 0, exemplars, iif(name IS NULL, x'', exemplars), vector FROM old_people;

INSERT INTO visits
SELECT t.id, person, camera, t.start, t.end, utc_offset, 2
FROM tracklets AS t JOIN old_visits USING (id) WHERE person IS NOT NULL;

INSERT INTO members SELECT id, person, iif(person IS NULL, NULL, id), person FROM tracklets JOIN old_visits USING (id);

INSERT INTO corrections (id, time, kind, person, name)
SELECT id, (julianday() - 2440587.5) * 86400, 'inherited', id, name FROM people WHERE name IS NOT NULL;

INSERT INTO corrected SELECT tracklet, id, person, person FROM members JOIN corrections USING (person);

INSERT INTO erasures (cause, recording, digest, first, last, trail)
SELECT 'forget', file, digest, coalesce(offset, 0), coalesce(offset, 0), trail_of(0, 0, box, '[]') FROM erased;

-- The numbers that were given out stay used.
DELETE FROM sqlite_sequence WHERE name IN ('people', 'visits', 'sightings', 'tracklets');
INSERT INTO sqlite_sequence SELECT 'tracklets', seq FROM sqlite_sequence WHERE name = 'old_visits';
UPDATE sqlite_sequence SET name = substr(name, 5) WHERE name LIKE 'old\_%' ESCAPE '\';

DELETE FROM settings WHERE key = 'reports_current';
DROP TABLE erased;
DROP TABLE old_sightings;
DROP TABLE old_visits;
DROP TABLE old_people;
DROP TABLE old_files;
