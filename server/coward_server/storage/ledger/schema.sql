-- The ledger. Its user_version is the format version of the whole folder. Times are UTC, in ISO 8601.
PRAGMA user_version = 2;

-- JSON values: subject, head, settings, planting_set, activity, open_round, sums and sums_from.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sites (
    name TEXT PRIMARY KEY,
    invited_at TEXT NOT NULL,
    quarantined INTEGER NOT NULL DEFAULT 0,
    released_in INTEGER NOT NULL DEFAULT 0,  -- flags up to this round no longer count towards quarantine
    withdrawing INTEGER NOT NULL DEFAULT 0  -- the operator has asked for it, and no round has done it yet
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
    protection TEXT NOT NULL DEFAULT '{}'  -- for each signal: nothing if it was at work, or else why not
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
    PRIMARY KEY (round, client)
);
CREATE INDEX verdicts_by_client ON verdicts (client, round, outcome, flagged);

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
    loss REAL NOT NULL,
    recall TEXT NOT NULL,
    PRIMARY KEY (client, round)
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    round INTEGER NOT NULL,  -- the last committed at that time
    action TEXT NOT NULL,
    site TEXT,
    detail TEXT NOT NULL
);
