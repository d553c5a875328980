import * as z from 'zod/mini';
import type { AgentEventListener } from '../host.ts';
import { defineTool, type ToolDefinition } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const todoSchema = z.object({ content: z.string(), status: z.enum(['pending', 'in_progress', 'completed']) });

export const createTodoTool = (emit: AgentEventListener): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.todoWrite, {
    description: 'Replace your to-do list, which the user sees. Keep one for tasks of three or more steps.',
    schema: z.object({ todos: z.array(todoSchema) }),
    prepare: ({ todos }) => ({
      async run() {
        emit({ type: 'todos', todos });
        return 'Saved.';
      },
    }),
  });
