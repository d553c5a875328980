// The values that the scripted model sends and the in-host suite expects.

export const FIX_TASK = 'Fix sum.js and store a note';
export const NOTE = { namespace: 'bugs', key: 'sum', value: 'sum() subtracted its arguments.' };
export const SWARM_SUBTASK = 'Write the usage page';
export const SWARM_SUBTASK_RESULT = 'The usage page is written';
export const SWARM_FILE = { file_path: 'usage.md', content: '# Usage\n' };
