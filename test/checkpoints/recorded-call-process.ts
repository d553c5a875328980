// Records one call in a process that the test can kill. It prints a line after the call has begun, ends the call when a
// line arrives on stdin, and prints another. It never closes its log.
import { once } from 'node:events';
import { ChangeRecorder } from '../../src/checkpoints/change-recorder.ts';
import { findProject } from '../../src/config/project.ts';

const [root, logId, file] = process.argv.slice(2);
const recorder = new ChangeRecorder({ project: findProject(root), roots: [root], logId, title: logId });
const call = await (file ? recorder.beginFileWrites([file]) : recorder.beginCommand());
console.log('begun');
await once(process.stdin, 'data');
await call.end();
console.log('ended');
process.stdin.resume();
