import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { getChatModelGguf } from './models.ts';
import { createTempDirectory } from './temporary-directory.ts';
import { installCondaTool } from './tool-cache.ts';

/** Starts llama.cpp on one thread, with the small chat model under the name `small` and the Jinja `chatTemplate`. */
export async function startLlamaServer(chatTemplate, extraArguments) {
  const executable = path.join(installCondaTool('llama.cpp', 'llama.cpp=*=cpu*'), 'bin/llama-server');
  const template = path.join(createTempDirectory({ 'tools.jinja': chatTemplate }), 'tools.jinja');
  const options = ['--alias', 'small', '--port', '0', '--parallel', '1', '--threads', '1', ...extraArguments];
  const server = spawn(executable, ['--model', getChatModelGguf(), '--chat-template-file', template, ...options]);
  let log = '';
  for (const output of [server.stdout, server.stderr]) output.on('data', (text) => (log += text));
  const closed = once(server, 'close');
  const url = await new Promise((resolve, reject) => {
    closed.then(() => reject(new Error(log)));
    server.stderr.on('data', () => {
      const match = /listening on (http:\S+)/.exec(log);
      if (match) resolve(match[1]);
    });
  });
  return { url, stop: () => Promise.all([server.kill(), closed]) };
}
