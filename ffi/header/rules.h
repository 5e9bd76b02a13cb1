/*
 * reapkit: closes idle connections, and recovers the jobs of dead Redis workers.
 * These rules hold for every function.
 *
 * Errors    A function that can fail returns a reapkit_code. reapkit_last_error() has the message.
 *           No panic crosses into the caller.
 * NULL      is REAPKIT_INVALID_ARGUMENT, unless the argument is called optional. `options` and
 *           `call` are always optional, and so are bytes of length 0. Freeing NULL is harmless.
 * Input     Text is UTF-8 and ends with a NUL. Bytes are a pointer and a length. Neither is
 *           needed once the function has returned.
 * Output    is written on REAPKIT_OK. An output of type `T **` is set to NULL first. What it then
 *           gets is yours: read it, do not change it, and free it once with T's own function. The
 *           pointers inside it last until then. Objects may be freed in any order.
 * Growth    Codes, kinds, functions and the last fields of a struct that begins with `size` are
 *           only ever added. Skip a kind that you do not know. If you allocate such a struct, set
 *           `size` to its sizeof: the library reads and writes no further.
 * Threads   Any threads may share an object, except that a call, a hold or a duty serves one at
 *           a time, and that nothing may be freed while it is in use. There are no callbacks: you
 *           pull events and duties.
 * Waiting   Only a function that takes a `call` waits. With NULL it blocks until it is over, and
 *           leaves its events for _next_event. With a call it blocks for one slice at most, and
 *           may return one of these two, after which reapkit_call_resume() carries on:
 *             REAPKIT_PENDING  it is not over yet;
 *             REAPKIT_EVENT    reapkit_call_event() has one of its events for you to handle.
 *           Its output must stay in place until it is over or abandoned. To reset the call, free
 *           it or pass it to another function abandons what it was doing, which is always safe:
 *           a claim gives its job back, a sweep stops early, and an ack, a reclaim, a confirm or
 *           a close runs to its end.
 * Fork      Every object works in a forked child, with no hook to call. The child starts with no
 *           rows and opens its own connections. To end the parent's job, confirm its death notice
 *           or resume its call is REAPKIT_FORKED. Freeing them is harmless.
 * Exit      The library runs one thread, which blocks all signals and is never joined. A process
 *           may exit without freeing anything.
 */
