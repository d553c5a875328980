// The subcommand table. Each module loads only when its subcommand runs, and declares its own options.

/** Receives the arguments after the subcommand name, and resolves to the exit code. */
type CommandRunner = (argv: string[]) => Promise<number>;

interface Subcommand {
  name: string;
  /** The line in `roundhouse --help`. */
  summary: string;
  load(): Promise<CommandRunner>;
}

export const SUBCOMMANDS: Subcommand[] = [
  {
    name: 'diff',
    summary: 'Show the changes of the latest turn',
    load: async () => (await import('./commands/changes.ts')).runDiffCommand,
  },
  {
    name: 'undo',
    summary: 'Undo the changes of the latest turn',
    load: async () => (await import('./commands/changes.ts')).runUndoCommand,
  },
  {
    name: 'redo',
    summary: 'Reverse the latest undo',
    load: async () => (await import('./commands/changes.ts')).runRedoCommand,
  },
  {
    name: 'swarm',
    summary: 'Run a task on several agents in parallel',
    load: async () => (await import('./commands/swarm.ts')).runSwarmCommand,
  },
  {
    name: 'worker',
    summary: "Run the subtasks of other machines' swarms",
    load: async () => (await import('./commands/worker.ts')).runWorkerCommand,
  },
  {
    name: 'proxy',
    summary: 'Serve every provider as the Anthropic and OpenAI APIs',
    load: async () => (await import('./commands/proxy.ts')).runProxyCommand,
  },
  {
    name: 'mcp',
    summary: 'Serve memory and swarms over MCP, or list and sign in to servers',
    load: async () => (await import('./commands/mcp.ts')).runMcpCommand,
  },
  {
    name: 'exec',
    summary: 'Run a client, such as Claude Code or Codex, through the proxy',
    load: async () => (await import('./commands/exec.ts')).runExecCommand,
  },
  {
    name: 'memory',
    summary: 'Search, edit, export and import memory',
    load: async () => (await import('./commands/memory.ts')).runMemoryCommand,
  },
  {
    name: 'pull',
    summary: 'Download a local model',
    load: async () => (await import('./commands/pull.ts')).runPullCommand,
  },
  {
    name: 'verify',
    summary: "Show or set the project's verify command",
    load: async () => (await import('./commands/verify.ts')).runVerifyCommand,
  },
  {
    name: 'approvals',
    summary: 'List or revoke what you have approved',
    load: async () => (await import('./commands/approvals.ts')).runApprovalsCommand,
  },
  {
    name: 'usage',
    summary: 'Show costs and token usage',
    load: async () => (await import('./commands/usage.ts')).runUsageCommand,
  },
  {
    name: 'doctor',
    summary: 'Check keys, providers, sandbox and store',
    load: async () => (await import('./commands/doctor.ts')).runDoctorCommand,
  },
];
