export { auditIdle, eventually } from './audit.ts';
export * from './data.mjs';
export * from './expectations.ts';
export * from './files.ts';
export * from './processes.ts';
export * from './scope.ts';
export * from './stores.ts';
