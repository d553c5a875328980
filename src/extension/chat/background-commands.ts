import type { BackgroundCommand } from '../../agent/host.ts';
import { truncateLine } from '../../util/text.ts';
import type { BackgroundCommandRow } from '../../webview/protocol.ts';

const MAX_COMMAND_LENGTH = 500;

/** The commands of a conversation that are still running after their tool call has ended. */
export class BackgroundCommands {
  readonly #onChange: () => void;
  readonly #commands = new Map<number, BackgroundCommand>();
  #lastId = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get rows(): BackgroundCommandRow[] {
    return [...this.#commands].map(([id, { command }]) => ({ id, command: truncateLine(command, MAX_COMMAND_LENGTH) }));
  }

  addCommand(command: BackgroundCommand): void {
    const id = ++this.#lastId;
    this.#commands.set(id, command);
    this.#onChange();
    void command.closed.then(() => {
      this.#commands.delete(id);
      this.#onChange();
    });
  }

  async stopCommand(id: number): Promise<void> {
    await this.#commands.get(id)?.stop();
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#commands.values()].map((command) => command.stop()));
  }
}
