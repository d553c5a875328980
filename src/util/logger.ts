// The process-wide logger. It writes to stderr at `LOG_LEVEL` (default: warn) until `configureLogger` changes that.

const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];
type LogSink = (level: LogLevel, line: string) => void;
type LogMethod = (message: string, fields?: Record<string, unknown>) => void;

let minLevel: LogLevel = LOG_LEVELS.find((level) => level === process.env.LOG_LEVEL?.toLowerCase()) ?? 'warn';
let currentSink: LogSink = (level, line) => process.stderr.write(`[${level}] ${line}\n`);

export const isLogLevelEnabled = (level: LogLevel): boolean =>
  LOG_LEVELS.indexOf(level) >= LOG_LEVELS.indexOf(minLevel);

export function configureLogger(level: LogLevel, sink: LogSink = currentSink): void {
  minLevel = level;
  currentSink = sink;
}

function createLogMethod(level: LogLevel): LogMethod {
  return (message, fields) => {
    if (isLogLevelEnabled(level)) currentSink(level, fields ? `${message} ${JSON.stringify(fields)}` : message);
  };
}

export const log: Record<LogLevel, LogMethod> = {
  debug: createLogMethod('debug'),
  info: createLogMethod('info'),
  warn: createLogMethod('warn'),
  error: createLogMethod('error'),
};
