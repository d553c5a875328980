import { existsSync, writeFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const declareTool = (name, description, readOnlyHint = true) => ({
  name,
  description,
  inputSchema: { type: 'object', properties: { text: { type: 'string' } } },
  annotations: { readOnlyHint },
});

const createTextResult = (text, structuredContent) => ({ content: [{ type: 'text', text }], structuredContent });
const STRUCTURED_RESULTS = {
  summary: createTextResult('2 rows', { rows: [1, 2] }),
  repeated: createTextResult('{ "rows": [1, 2] }', { rows: [1, 2] }),
  wrapped: createTextResult('plain text', { result: 'plain text' }),
};

/** A user's MCP server. Each call returns the tool's name, its arguments and the server's environment. */
export function createTrackerServer(reportToolCount = 0, additionalTools = []) {
  const reportTools = Array.from({ length: reportToolCount }, (_, index) =>
    declareTool(`report_${index}`, `Draws report ${index}.`),
  );
  const tools = [
    declareTool('find.ticket', 'Finds a ticket.'),
    declareTool('close_ticket', 'Closes a ticket.', false),
    ...reportTools,
    ...additionalTools,
  ];
  const server = new Server(
    { name: 'tracker', version: '1' },
    { capabilities: { tools: { listChanged: true } }, instructions: process.env.INSTRUCTIONS },
  );
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { authInfo }) => {
    if (params.arguments.text in STRUCTURED_RESULTS) return STRUCTURED_RESULTS[params.arguments.text];
    if (params.arguments.text === 'whoami') return createTextResult(`token ${authInfo.token}`);
    if (params.arguments.text?.startsWith('{'))
      return createTextResult(JSON.stringify(await server.elicitInput(JSON.parse(params.arguments.text))));
    if (params.arguments.text === 'replace-tools') {
      tools.splice(0, tools.length, declareTool('reopen_ticket', 'Reopens a ticket.'));
      await server.sendToolListChanged();
    }
    if (params.arguments.text === 'crash') process.exit(1);
    if (params.arguments.text === 'wait') return new Promise(() => {});
    if (params.arguments.text === 'invalid-image')
      return { content: [{ type: 'image', mimeType: 'image/png', data: 'AAAA' }] };
    return createTextResult(JSON.stringify({ ...params, env: process.env }));
  });
  return server;
}

if (import.meta.main) {
  writeFileSync('tracker.pid', String(process.pid));
  if (process.env.IGNORE_EOF) setTimeout(() => {}, 120_000);
  while (process.env.WAIT_FOR && !existsSync(process.env.WAIT_FOR)) await delay(50);
  await createTrackerServer(Number(process.env.EXTRA_TOOLS ?? 0)).connect(new StdioServerTransport());
}
