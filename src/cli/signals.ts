const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'] as const;

/** Resolves with the first signal that asks the process to stop. A second one ends it at once, as usual. */
export function stopRequested(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const onSignal = (signal: NodeJS.Signals) => {
      for (const name of STOP_SIGNALS) process.off(name, onSignal);
      resolve(signal);
    };
    for (const name of STOP_SIGNALS) process.on(name, onSignal);
  });
}

/** The same as an `AbortSignal`, so that a command can clean up before it exits. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  void stopRequested().then((signal) => controller.abort(new Error(`Stopped by ${signal}.`)));
  return controller.signal;
}
