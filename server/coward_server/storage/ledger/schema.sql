-- The ledger. Its user_version is the format version of the whole folder. Times are UTC, in ISO 8601.
PRAGMA user_version = 5;

-- JSON values: subject, details_sha256, fixed, head, settings, in_force, planting_set, activity, open_round, best,
-- validation, study, siblings, sums and sums_from.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sites (
    name TEXT PRIMARY KEY,
    invited_at TEXT NOT NULL,
    quarantined INTEGER NOT NULL DEFAULT 0,
    released_in INTEGER NOT NULL DEFAULT 0,  -- flags up to this round no longer count towards quarantine
    withdrawing INTEGER NOT NULL DEFAULT 0,  -- the operator has asked for it, and no round has done it yet
    trusted INTEGER NOT NULL DEFAULT 0,  -- its verdicts are recorded, and not acted on
    class_shares TEXT,  -- with its latest aggregated update, if it trained with them
    privacy TEXT  -- what it claims, if it has claimed that with every update
);

-- A site is revoked when it has no live token.
CREATE TABLE tokens (
    sha256 TEXT PRIMARY KEY,
    site TEXT NOT NULL REFERENCES sites,
    address TEXT NOT NULL,
    live INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX tokens_by_site ON tokens (site, live);

-- Round 0 is the model that init made.
CREATE TABLE rounds (
    number INTEGER PRIMARY KEY,
    parent INTEGER REFERENCES rounds,
    committed_at TEXT NOT NULL,
    model_sha256 TEXT NOT NULL,
    guard_sha256 TEXT,
    defence TEXT,
    defence_state TEXT,
    watermark_strength REAL,
    accuracy REAL,
    undone INTEGER NOT NULL DEFAULT 0,
    healing INTEGER NOT NULL DEFAULT 0,  -- rounds that this model still needs after a withdrawal
    protection TEXT NOT NULL DEFAULT '{}',  -- for each signal: nothing if it was at work, or else why not
    base_sha256 TEXT,  -- of the frozen tensors, which the round's own file then leaves out
    metrics TEXT NOT NULL DEFAULT '{}',  -- on validation_data
    version TEXT,  -- of Coward
    class_offsets TEXT NOT NULL DEFAULT '{}',  -- the federation's class mix, which an export adds to the head's bias
    recall TEXT NOT NULL DEFAULT '[]'  -- on validation_data
);

CREATE TABLE verdicts (
    round INTEGER NOT NULL REFERENCES rounds,
    client TEXT NOT NULL REFERENCES sites,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL,
    flagged INTEGER,  -- NULL where there was no update to score
    aggregated INTEGER NOT NULL,
    scores TEXT NOT NULL,
    thresholds TEXT NOT NULL,
    suspected_class INTEGER,
    calibrated INTEGER,
    leaning TEXT,
    PRIMARY KEY (round, client)
);
CREATE INDEX verdicts_by_client ON verdicts (client, round, outcome, flagged);

-- The verdicts, counted as they are added, so that status and a scrape take no longer as a federation ages.
CREATE TABLE tallies (
    client TEXT NOT NULL,
    outcome TEXT NOT NULL,
    aggregated INTEGER NOT NULL,
    total INTEGER NOT NULL,
    standing INTEGER NOT NULL,  -- this, first and last leave out rounds that were undone
    first INTEGER,
    last INTEGER,
    PRIMARY KEY (client, outcome, aggregated)
);
CREATE TRIGGER tally AFTER INSERT ON verdicts BEGIN
    INSERT INTO tallies VALUES (new.client, new.outcome, new.aggregated, 1, 1, new.round, new.round)
    ON CONFLICT (client, outcome, aggregated)
    DO UPDATE SET total = total + 1, standing = standing + 1, first = ifnull(first, new.round), last = new.round;
END;

-- How many of a site's updates a round took out of the model.
CREATE TABLE withdrawals (
    round INTEGER NOT NULL REFERENCES rounds,
    client TEXT NOT NULL REFERENCES sites,
    updates INTEGER NOT NULL,
    PRIMARY KEY (client, round)
);

CREATE TABLE evaluations (
    round INTEGER NOT NULL REFERENCES rounds,
    client TEXT NOT NULL REFERENCES sites,
    loss REAL,
    recall TEXT NOT NULL,
    metrics TEXT NOT NULL DEFAULT '{}',
    PRIMARY KEY (client, round)
);
CREATE INDEX evaluations_by_round ON evaluations (round);

-- How the final model does at each site, beside the site's own and the one that it trained alone.
CREATE TABLE conclusions (
    client TEXT NOT NULL REFERENCES sites,
    model TEXT NOT NULL,
    round INTEGER NOT NULL REFERENCES rounds,
    loss REAL,
    recall TEXT NOT NULL,
    metrics TEXT NOT NULL,
    examples INTEGER NOT NULL,
    PRIMARY KEY (round, client, model)
);

CREATE TABLE summaries (client TEXT PRIMARY KEY REFERENCES sites, content TEXT NOT NULL);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    round INTEGER NOT NULL,  -- the last committed at that time
    action TEXT NOT NULL,
    site TEXT,
    detail TEXT NOT NULL
);
CREATE INDEX events_by_action ON events (action);
