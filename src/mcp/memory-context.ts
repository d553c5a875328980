// The memory service and searcher of each MCP server, created on first use and closed with the server.

import { MemorySearcher } from '../memory/search/searcher.ts';
import { MemoryService } from '../memory/service.ts';
import type { McpServerContext } from './tool.ts';

interface MemoryContext {
  service: MemoryService;
  searcher: MemorySearcher;
}

const contextsByServer = new WeakMap<McpServerContext, MemoryContext>();

function getMemoryContext(server: McpServerContext): MemoryContext {
  const existing = contextsByServer.get(server);
  if (existing) return existing;
  const service = new MemoryService(server.project);
  const searcher = new MemorySearcher(service, server.getSettings);
  contextsByServer.set(server, { service, searcher });
  server.onClose(async () => {
    contextsByServer.delete(server);
    await searcher.close();
    service.close();
  });
  return { service, searcher };
}

export const getMemoryService = (server: McpServerContext): MemoryService => getMemoryContext(server).service;

export const getMemorySearcher = (server: McpServerContext): MemorySearcher => getMemoryContext(server).searcher;
