//! The core's reclaimer.

use std::collections::BTreeMap;
use std::time::Duration;

use pyo3::prelude::*;
use reapkit::Options;

use crate::call::Call;
use crate::convert::{self, plain, setting};
use crate::error::Result;

#[pyclass(frozen, module = "reapkit._native")]
pub struct Reclaimer(reapkit::Reclaimer);

#[pymethods]
impl Reclaimer {
    #[new]
    fn new(
        url: Option<&str>,
        on_recovered: bool,
        on_death: bool,
        settings: Vec<(String, Bound<'_, PyAny>)>,
    ) -> Result<Self> {
        let mut options = Options::default();
        (options.on_recovered, options.on_death) = (on_recovered, on_death);
        for (name, value) in settings {
            options.set(&name, setting(&value))?;
        }
        Ok(Self(reapkit::Reclaimer::new(url, options)?))
    }

    fn reclaim(&self, private_list: &str, public_queue: &str, payload: &[u8]) -> Call {
        let call = self.0.reclaim(private_list, public_queue, payload);
        Call::new(call, convert::outcome)
    }

    fn sweep(&self, dry_run: bool) -> Call {
        Call::new(self.0.sweep(dry_run), convert::report)
    }

    fn status(&self) -> Call {
        Call::new(self.0.status(), convert::status)
    }

    fn start(&self) -> Result<()> {
        Ok(self.0.start()?)
    }

    fn next_event(&self) -> Call {
        Call::for_event(self.0.next_event(Duration::MAX))
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn counters(&self) -> BTreeMap<&'static str, u64> {
        convert::counters(self.0.counters())
    }

    fn close(&self) -> Call {
        Call::new(self.0.close(), plain)
    }
}
