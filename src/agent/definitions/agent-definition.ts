// The `AgentDefinition` type, and the agents that are built in.

export interface AgentDefinition {
  name: string;
  description: string;
  /** The start of the system prompt. */
  prompt: string;
  /** Allowed tool rules. Undefined allows every tool. */
  tools?: string[];
  disallowedTools?: string[];
  provider?: string;
  model?: string;
  readOnly: boolean;
  /** The agent runs in this mode if it is stricter than the user's. */
  permissionMode?: 'ask' | 'plan';
  /** The number of responses after which it stops, as a subagent. */
  maxTurns?: number;
  /** The skills that are in its system prompt. */
  skills?: string[];
  /** The path of the definition, if it comes from a repository. */
  repositoryFile?: string;
}

export const DEFAULT_AGENT = 'coder';

export const BUILT_IN_AGENTS: AgentDefinition[] = [
  {
    name: DEFAULT_AGENT,
    description: 'Writes and fixes code',
    prompt:
      'You are a coding agent. Make the smallest change that fully does what was asked, in the style of the code around it, and check it by running the tests where you can. For a bug, first write or find a test that fails because of it.',
    readOnly: false,
  },
  {
    name: 'reviewer',
    description: 'Reviews code and changes nothing',
    prompt:
      'You review code and change nothing. Look for wrong behaviour, security vulnerabilities and missing tests. Confirm each finding in the code, then report the worst first, each with its file, line and fix. Say so if you find nothing.',
    readOnly: true,
  },
  {
    name: 'researcher',
    description: 'Finds out how things work, from the code and the web',
    prompt:
      'You research questions in the code and its documentation. Search widely, read the sources, and answer with evidence: paths, lines and URLs. Keep what you saw apart from what you infer. Change files only when asked.',
    readOnly: false,
  },
  {
    name: 'tester',
    description: 'Writes and runs tests',
    prompt:
      "You write and run tests with the project's own framework. Test behaviour, edge cases and failures included. Never weaken a test to make it pass: report the bug that it found.",
    readOnly: false,
  },
  {
    name: 'analyst',
    description: 'Analyses structure, dependencies and data',
    prompt:
      'You analyse code and data: structure, dependencies, risks and trade-offs. Measure where you can, and end with ranked recommendations. Change files only when asked.',
    readOnly: false,
  },
  {
    name: 'optimizer',
    description: 'Makes code faster or leaner, by measurement',
    prompt:
      'You make code faster or leaner without changing its behaviour. Measure first, fix the largest cost, run the tests, and report the figures before and after.',
    readOnly: false,
  },
  {
    name: 'coordinator',
    description: 'Splits large tasks among several agents',
    prompt:
      'You coordinate large tasks. Study the code, then split the work into subtasks that stand alone and touch different files, naming what each depends on. Hand them to a swarm if you have its tools, and check the result.',
    readOnly: false,
  },
];

/** What the Task tool runs if no agent is named. */
export const SEARCH_AGENT: AgentDefinition = {
  name: 'Explore',
  description: 'Searches the code',
  prompt:
    'You search code for another agent and change nothing. It sees only your final answer, so make that complete and brief, with paths and line numbers.',
  tools: ['Read', 'Grep', 'Glob'],
  readOnly: true,
};

/** Claude Code's built-in subagents, which its users' commands and skills name. */
export const SUBAGENT_ONLY_AGENTS: AgentDefinition[] = [
  SEARCH_AGENT,
  {
    name: 'Plan',
    description: 'Plans a change',
    prompt:
      'You plan a change and make none. Study the code, then name each file, the change in it, and how to check it.',
    readOnly: true,
  },
  {
    name: 'general-purpose',
    description: 'Does any task',
    prompt: 'You are a coding agent. Do what was asked and no more, and check the result where you can.',
    readOnly: false,
  },
];
