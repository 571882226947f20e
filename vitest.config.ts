import { defineConfig } from 'vitest/config';

// The limits only catch a hang: speed is judged in the benchmarks.
const limits = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'core', include: ['tests/**/*.test.ts'], exclude: ['tests/servers/**'], ...limits } },
      { test: { name: 'servers', include: ['tests/servers/**/*.test.ts'], fileParallelism: false, ...limits } },
    ],
  },
});
