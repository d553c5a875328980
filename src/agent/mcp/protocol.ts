// The MCP message types that the agent uses, declared without the SDK so that only sdk-client.ts imports it.

export interface McpToolDeclaration {
  name: string;
  description?: string;
  inputSchema: { type: 'object'; [keyword: string]: unknown };
  annotations?: { readOnlyHint?: boolean };
}

export type McpContent =
  | { type: 'text'; text: string }
  | { type: 'image' | 'audio'; data: string; mimeType: string }
  | { type: 'resource_link'; name: string; uri: string }
  | { type: 'resource'; resource: { uri: string; text: string } | { uri: string; blob: string } };

export interface McpToolResult {
  content: McpContent[];
  structuredContent?: Record<string, unknown>;
  isError?: boolean;
}

export interface McpRequestOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
  onProgress?(message: string): void;
}

/** A form elicitation whose fields are all booleans. */
export type ElicitationRequest = {
  message: string;
  requestedSchema: {
    type: 'object';
    properties: Record<string, { type: 'boolean'; title: string; default: boolean }>;
  };
  _meta?: Record<string, unknown>;
};

export type ElicitationResult = {
  action: 'accept' | 'decline' | 'cancel';
  content?: Record<string, string | number | boolean | string[]>;
  _meta?: Record<string, unknown>;
};

interface ElicitationChoices {
  enum?: string[];
  enumNames?: string[];
  oneOf?: { const: string; title: string }[];
  anyOf?: { const: string; title: string }[];
}

export interface ElicitationField extends ElicitationChoices {
  type: 'string' | 'number' | 'integer' | 'boolean' | 'array';
  title?: string;
  description?: string;
  default?: string | number | boolean | string[];
  format?: 'email' | 'uri' | 'date' | 'date-time';
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  minItems?: number;
  maxItems?: number;
  items?: ElicitationChoices;
}

/** An elicitation request from one of the user's servers. */
export type ServerElicitation =
  | {
      mode?: 'form';
      message: string;
      requestedSchema: { properties: Record<string, ElicitationField>; required?: string[] };
    }
  | { mode: 'url'; message: string; url: string };
