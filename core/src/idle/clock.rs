//! Monotonic milliseconds. A deadline errs late and `now` errs early, so no close is early.

use rustix::time::{ClockId, clock_gettime};

use super::word::NEVER;

#[cfg(target_os = "linux")]
const COARSE: ClockId = ClockId::MonotonicCoarse;
#[cfg(not(target_os = "linux"))]
const COARSE: ClockId = ClockId::Monotonic;

/// The coarse clock lags by one kernel tick, of 10 ms at most, and by five when a CPU stalls.
const COARSE_LAG_MS: u64 = 50;
/// From here on that lag is a hundredth at most, and worth a clock that is four times cheaper.
const COARSE_FROM_MS: u64 = 100 * COARSE_LAG_MS;

pub fn now() -> u64 {
    read(ClockId::Monotonic)
}

/// When a connection that is used now will have been idle for `idle_ms`.
#[inline]
pub fn deadline(idle_ms: u64) -> u64 {
    match idle_ms {
        0 => NEVER,
        1..COARSE_FROM_MS => now() + 1 + idle_ms,
        _ => (read(COARSE) + 1 + COARSE_LAG_MS).saturating_add(idle_ms),
    }
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec.unsigned_abs() * 1_000 + time.tv_nsec.unsigned_abs() / 1_000_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_never_early_on_either_clock() {
        for idle_ms in [1, COARSE_FROM_MS - 1, COARSE_FROM_MS, 600_000] {
            for _ in 0..50_000 {
                let before = now();
                assert!(deadline(idle_ms) > before + idle_ms);
            }
        }
    }
}
