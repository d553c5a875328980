/**
 * The ledger's SQLite schema. `charges` has one row per request. Triggers maintain its totals in `days` and `runs`, so
 * a cap check takes constant time. `cap_usd` is the amount counted towards caps: the cost or, for an unpriced model,
 * the USD equivalent of its tokens. `holds` stores budget reservations, and `turns` stores rate-limit slots.
 */
export const LEDGER_MIGRATIONS = [
  `
  CREATE TABLE charges (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL, day TEXT NOT NULL, run TEXT, part TEXT NOT NULL, proxy_run TEXT,
    origin TEXT NOT NULL, provider TEXT NOT NULL, model TEXT NOT NULL,
    input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL,
    cost_usd REAL, cap_usd REAL NOT NULL, estimated INTEGER NOT NULL
  );
  CREATE TABLE days (
    day, provider, model, origin, priced, requests, estimated, input, output, cache_read, cache_write, cap_usd,
    PRIMARY KEY (day, provider, model, origin, priced)
  ) WITHOUT ROWID;
  CREATE TABLE runs (
    run, part, unpriced, input, output, cache_read, cache_write, cap_usd,
    PRIMARY KEY (run, part)
  ) WITHOUT ROWID;
  CREATE TABLE holds (
    id INTEGER PRIMARY KEY, pid INTEGER NOT NULL, at INTEGER NOT NULL, run TEXT, proxy_run TEXT, usd REAL NOT NULL,
    charge_if_lost TEXT NOT NULL
  );
  CREATE TABLE limits (name TEXT PRIMARY KEY, usd REAL NOT NULL) WITHOUT ROWID;
  CREATE TABLE turns (id INTEGER PRIMARY KEY, provider TEXT NOT NULL, booked_at INTEGER NOT NULL, at INTEGER NOT NULL);

  CREATE TRIGGER add_to_day AFTER INSERT ON charges BEGIN
    INSERT INTO days VALUES (
      new.day, new.provider, new.model, new.origin, new.cost_usd IS NOT NULL, 1, new.estimated,
      new.input, new.output, new.cache_read, new.cache_write, new.cap_usd
    ) ON CONFLICT DO UPDATE SET
      requests = requests + 1, estimated = estimated + new.estimated, cap_usd = cap_usd + new.cap_usd,
      input = input + new.input, output = output + new.output,
      cache_read = cache_read + new.cache_read, cache_write = cache_write + new.cache_write;
  END;
  CREATE TRIGGER add_to_runs AFTER INSERT ON charges WHEN coalesce(new.run, new.proxy_run) IS NOT NULL BEGIN
    INSERT INTO runs
    SELECT run, part, new.cost_usd IS NULL, new.input, new.output, new.cache_read, new.cache_write, new.cap_usd
    FROM (SELECT new.run AS run, new.part AS part UNION ALL SELECT new.proxy_run, '') WHERE run IS NOT NULL
    ON CONFLICT DO UPDATE SET
      unpriced = unpriced + excluded.unpriced, cap_usd = cap_usd + new.cap_usd,
      input = input + new.input, output = output + new.output,
      cache_read = cache_read + new.cache_read, cache_write = cache_write + new.cache_write;
  END;
  `,
  // `attempts` has one row per model that worked on a task that was verified or escalated. `overestimates` has,
  // for the hashes of recent prompts, by how many tokens the provider's count was below the worst case.
  `
  CREATE TABLE attempts (
    id INTEGER PRIMARY KEY, day TEXT NOT NULL, run TEXT NOT NULL, model TEXT NOT NULL, outcome TEXT NOT NULL, cost_usd REAL,
    input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL
  );
  CREATE INDEX attempts_by_day ON attempts (day);
  CREATE TABLE overestimates (id INTEGER PRIMARY KEY, prompt_key TEXT NOT NULL UNIQUE, tokens INTEGER NOT NULL);
  `,
];
