// Runs in a test host's namespace. Prints the events of a subscription, and the result of each SQL line on stdin.
import { createInterface } from 'node:readline';
import { PostgresDatabase } from '../../src/db/postgres.ts';

const database = new PostgresDatabase(process.env.TEST_DATABASE_URL);
database.listen('events', {
  onNotification: (payload) => console.log(`notification ${payload}`),
  onConnect: () => console.log('connected'),
  onDisconnect: ({ code }) => console.log(`disconnected ${code}`),
});
for await (const sql of createInterface(process.stdin)) {
  database.query(sql).then(
    ({ rows }) => console.log(`rows ${JSON.stringify(rows)}`),
    ({ code }) => console.log(`failed ${code}`),
  );
}
await database.close();
