// The intended differences from the recorded outputs of 0.1.0. Each function modifies the recorded output of its case.

/** The fields that `--task --json` has gained, for a run that made no call. */
const ADDED_RUN_FIELDS = { changedFiles: [], deniedCalls: [], model: null, verification: { status: 'none' } };

const TEXT_BLOCK_SHAPE = '{"text":"string","type":"text"}';
const MODEL_EVENT_SHAPE = '{"event":{"model":"string","type":"model"},"type":"event"}';
const CHANGE_LOG_EVENT_SHAPE = '{"event":{"logId":"string","type":"change_log"},"type":"event"}';
const ATTEMPTS_STATEMENTS = [
  'CREATE TABLE attempts ( id INTEGER PRIMARY KEY, day TEXT NOT NULL, run TEXT NOT NULL, model TEXT NOT NULL, outcome TEXT NOT NULL, cost_usd REAL, input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL )',
  'CREATE INDEX attempts_by_day ON attempts (day)',
];
const OVERESTIMATES_STATEMENT =
  'CREATE TABLE overestimates (id INTEGER PRIMARY KEY, prompt_key TEXT NOT NULL UNIQUE, tokens INTEGER NOT NULL)';

/** A `usage` event is stored when the ledger answers, which races with the tool calls, so its position is not fixed. */
export const moveUsageShapesLast = (shapes) =>
  shapes.toSorted((left, right) => Number(left.includes('"type":"usage"')) - Number(right.includes('"type":"usage"')));

/** Adds `verification` to each task in `output`. The only stored task with a `verify` command passed it. */
function addTaskVerification(output) {
  if (output === null || typeof output !== 'object') return;
  for (const value of Object.values(output)) addTaskVerification(value);
  if (!('taskId' in output && 'subtasks' in output)) return;
  output.verification = output.task === 'finished' ? { status: 'passed', command: 'ls' } : { status: 'none' };
}

function addNoToolCallsWarning(task, subtaskId) {
  task.warnings = [`Subtask "${subtaskId}" called no tool and changed nothing.`];
  task.subtasks.find(({ id }) => id === subtaskId).warning = { code: 'no_tool_calls', message: '<prose>' };
}

const MEMORY_VERSION_COLUMNS =
  'pinned INTEGER NOT NULL DEFAULT 0, sources TEXT, operation INTEGER, previous INTEGER DEFAULT 0';
const ADDED_MEMORY_STATEMENTS = [
  'CREATE TABLE citations (entry INTEGER NOT NULL, path TEXT NOT NULL, PRIMARY KEY (entry, path)) WITHOUT ROWID',
  'CREATE INDEX citations_by_path ON citations (path)',
  'CREATE INDEX entries_by_operation ON entries (operation) WHERE operation IS NOT NULL',
  'CREATE INDEX entries_by_pin ON entries (storedAt) WHERE pinned',
  'CREATE INDEX history_by_operation ON history (changeOperation) WHERE changeOperation IS NOT NULL',
  'CREATE TABLE operations ( id INTEGER PRIMARY KEY, state TEXT NOT NULL, projectRoot TEXT NOT NULL, description TEXT NOT NULL, startedAt INTEGER NOT NULL, entries INTEGER NOT NULL )',
  "CREATE INDEX operations_unfinished ON operations (state) WHERE state != 'committed'",
  'CREATE TABLE write_days (day INTEGER PRIMARY KEY)',
  'CREATE INDEX entries_by_change ON entries (changeId) WHERE changeId IS NOT NULL',
  'CREATE INDEX history_by_change ON history (changeId) WHERE changeId IS NOT NULL',
  'CREATE TABLE team_changes ( id INTEGER PRIMARY KEY, logId TEXT NOT NULL, changeId TEXT NOT NULL, addressHash TEXT NOT NULL, action TEXT NOT NULL, state TEXT NOT NULL, isLocal INTEGER NOT NULL DEFAULT 0, erasesBefore TEXT, namespace TEXT, author TEXT, operation INTEGER, payload TEXT, UNIQUE (logId, changeId) )',
  'CREATE INDEX team_changes_by_address ON team_changes (addressHash, changeId)',
  'CREATE INDEX team_changes_by_operation ON team_changes (operation) WHERE operation IS NOT NULL',
  "CREATE INDEX team_changes_pending ON team_changes (logId) WHERE state = 'pending'",
  'CREATE TABLE team_logs ( logId TEXT PRIMARY KEY, epoch TEXT NOT NULL, generation INTEGER NOT NULL DEFAULT 0, snapshot TEXT, purgeCount INTEGER NOT NULL DEFAULT 0 )',
  "CREATE INDEX team_purges ON team_changes (addressHash) WHERE action = 'purge'",
  'CREATE TABLE team_targets (target TEXT PRIMARY KEY, logId TEXT NOT NULL, useOrder INTEGER NOT NULL)',
];

/** Version 2 of a memory store adds pins, sources, bulk operations and team synchronization. */
function upgradeMemorySchema(database) {
  const getName = (sql) => /(?:TABLE|INDEX) '?(\w+)/.exec(sql)[1];
  database.version = 2;
  database.statements = database.statements
    .map((sql) =>
      sql
        .replace(/(?<=^CREATE TABLE entries .*)UNIQUE/, `${MEMORY_VERSION_COLUMNS}, changeId TEXT, UNIQUE`)
        .replace(
          /(?<=^CREATE TABLE history .*)\)$/,
          `, ${MEMORY_VERSION_COLUMNS}, changeOperation INTEGER, changeId TEXT)`,
        ),
    )
    .concat(ADDED_MEMORY_STATEMENTS)
    .sort((a, b) => (getName(a) < getName(b) ? -1 : 1));
}

const sortKeys = (record) => Object.fromEntries(Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1)));

/** The ranking gives other scores, in the same order. `newScores` is by recorded score. */
function replaceScores(output, newScores) {
  if (output === null || typeof output !== 'object') return;
  for (const value of Object.values(output)) replaceScores(value, newScores);
  if (output.score in newScores) output.score = newScores[output.score];
}

export const EXPECTED_CHANGES = {
  'memory list, get, history and search --json': (output) => replaceScores(output, { 1.344: 1.226, 1.073: 0.9544 }),
  'MCP memory tools': (output) => replaceScores(output, { 1.98: 1.911 }),
  '--list --json and --conversations --json'(output) {
    output['--list'].json.warnings = [];
  },
  'MCP initialize and tools/list'(output) {
    const { inputSchema } = output['tools/list'].result.tools.find(({ name }) => name === 'memory_store');
    Object.assign(inputSchema.properties, {
      pinned: { type: 'boolean' },
      sources: { type: 'array', items: { type: 'string' } },
    });
    const orchestrateTool = output['tools/list'].result.tools.find(({ name }) => name === 'task_orchestrate');
    orchestrateTool.inputSchema.properties.remote = { type: 'boolean' };
  },
  'doctor --json'({ json }) {
    // The project has an invalid agent file.
    Object.values(json).at(-1).push({ name: 'Not loaded', status: 'warning', detail: '<prose>' });
  },
  'swarm status --json': addTaskVerification,
  'swarm accept, discard and resume --json'(output) {
    addTaskVerification(output);
    addNoToolCallsWarning(Object.values(output).at(-1).json, 'second');
  },
  'MCP swarm tools'(output) {
    addTaskVerification(output);
    addNoToolCallsWarning(output.finalStatus.result.content[0].text.tasks[0], 'only');
  },
  '--task --json'(output) {
    for (const { json } of Object.values(output)) Object.assign(json, ADDED_RUN_FIELDS);
    output.resumed.json.model = 'anthropic:claude-sonnet-5-6';
  },
  'files, SQL schemas and records written to an empty data directory'(output) {
    // A turn has a change log instead of a pair of snapshots.
    output.snapshots = [];
    // So has an accepted task. Its second worker called no tool.
    output.tasks[0] = sortKeys({ ...output.tasks[0], checkpoints: undefined, changeLogIds: ['string'] });
    output.subtasks[1].warning = 'string';
    // A task records the branch that it started on.
    output.tasks[0] = sortKeys({ ...output.tasks[0], startBranch: 'string' });
    output.journal = moveUsageShapesLast(output.journal)
      .filter((shape) => !shape.includes('"type":"changes"'))
      .map((shape) => (shape.includes('"type":"checkpoint"') ? CHANGE_LOG_EVENT_SHAPE : shape));
    // The first message starts with a description of the environment.
    const messageIndex = output.journal.findIndex((shape) => shape.startsWith('{"message"'));
    output.journal[messageIndex] = output.journal[messageIndex].replace(TEXT_BLOCK_SHAPE, '$&,$&');
    // A turn records the conversation's model before its first message.
    output.journal.splice(messageIndex, 0, MODEL_EVENT_SHAPE);
    // The outcome of a turn has its last model and its verification.
    output.journal = output.journal.map((shape) =>
      shape
        .replace('"result":"string","status"', '"model":"string",$&')
        .replace('}},"type":"done"', '},"verification":{"status":"string"}},"type":"done"'),
    );
    output.databases.filter(({ file }) => file.endsWith('memory.db')).forEach(upgradeMemorySchema);
    // Version 2 of the ledger adds the attempts and the overestimates.
    const ledger = output.databases.find(({ file }) => file.endsWith('ledger.db'));
    ledger.version = 2;
    const chargesIndex = ledger.statements.findIndex((sql) => sql.startsWith('CREATE TABLE charges'));
    ledger.statements.splice(chargesIndex, 0, ...ATTEMPTS_STATEMENTS);
    const runsIndex = ledger.statements.findIndex((sql) => sql.startsWith('CREATE TABLE runs'));
    ledger.statements.splice(runsIndex, 0, OVERESTIMATES_STATEMENT);
  },
};
