import * as vscode from 'vscode';
import { configureLogger, type LogLevel } from '../../util/logger.ts';

let currentLogLevel: LogLevel = 'info';

/** Sends the log to an output channel, whose files VS Code rotates at a size limit. */
export function createLogChannel(): vscode.LogOutputChannel {
  const channel = vscode.window.createOutputChannel('Roundhouse', { log: true });
  const applyLogLevel = (): void => {
    const showsDebug = channel.logLevel === vscode.LogLevel.Debug || channel.logLevel === vscode.LogLevel.Trace;
    currentLogLevel = showsDebug || process.env.LOG_LEVEL === 'debug' ? 'debug' : 'info';
    // If only LOG_LEVEL enables debug lines, the channel would filter them out, so they are written as info.
    configureLogger(currentLogLevel, (level, line) => channel[level === 'debug' && !showsDebug ? 'info' : level](line));
  };
  applyLogLevel();
  channel.onDidChangeLogLevel(applyLogLevel);
  return channel;
}

/** Returns the window's effective log level, which child processes inherit. */
export function getWindowLogLevel(): LogLevel {
  return currentLogLevel;
}
