// What Ctrl-C and SIGTERM do: remove unfinished files and end the process, or ask it to wind up.
#ifndef POOLD_CLIENT_POOLCTL_SIGNALS_H_
#define POOLD_CLIENT_POOLCTL_SIGNALS_H_

namespace poold::ctl {

void InstallSignalHandlers();

// `path` must stay valid until KeepOnSignal. At most four at a time.
void RemoveOnSignal(const char* path);
void KeepOnSignal(const char* path);

// From now on, Ctrl-C and SIGTERM only set DeferredSignal.
void DeferSignals();
// Returns the number of the signal that came, or 0.
int DeferredSignal();

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_SIGNALS_H_
