// One connection of the `pg` driver, configured by the URL alone.

import type { Socket } from 'node:net';
import { Client } from 'pg';
import type { PostgresTarget } from './postgres-url.ts';

const CONNECT_TIMEOUT_MS = 5000;
const KEEP_ALIVE_DELAY_MS = 10_000;

/** The driver reads each parameter that is absent or empty from a `PG*` variable, so this class supplies all of them. */
export class PostgresClient extends Client {
  declare private readonly connectionParameters: object;

  constructor({ host, port, database, user, password, tls }: PostgresTarget) {
    super({
      host,
      port,
      database,
      user,
      password: () => password,
      ssl: tls,
      sslnegotiation: 'postgres',
      enableChannelBinding: true,
      application_name: 'roundhouse',
      client_encoding: 'utf8',
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_DELAY_MS,
    });
    Object.assign(this.connectionParameters, { options: undefined, replication: undefined });
    // A lost connection also rejects the pending and later queries. An `error` event without a listener would throw.
    this.on('error', () => {});
  }

  get receivedByteCount(): number {
    return (this.connection.stream as Socket).bytesRead;
  }

  /** Closes the socket without waiting for the server, which `end` does indefinitely during a network partition. */
  destroy(): void {
    void this.end();
    this.connection.stream.destroy();
  }
}
