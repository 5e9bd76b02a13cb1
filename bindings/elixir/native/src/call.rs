//! A call in progress. It lives on its caller's heap, so it is dropped when that process dies.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use reapkit::{Call, Step};
use rustler::{Encoder, Env, Resource, ResourceArc, Term};

use crate::results::IntoTerm;
use crate::wake::Alarm;
use crate::{atoms, lock};

struct Running(Mutex<Box<dyn Steps>>);

#[rustler::resource_impl]
impl Resource for Running {}

/// A [`Call`] of any result type.
trait Steps: Send {
    fn poll<'a>(&mut self, env: Env<'a>, waker: &Waker) -> Poll<Term<'a>>;
}

impl<T: IntoTerm + Send> Steps for Call<T> {
    fn poll<'a>(&mut self, env: Env<'a>, waker: &Waker) -> Poll<Term<'a>> {
        let step = self.poll_step(&mut Context::from_waker(waker));
        step.map(|step| match step {
            Step::Event(event) => (atoms::event(), event.into_term(env)).encode(env),
            Step::Done(result) => (atoms::done(), result.into_term(env)).encode(env),
        })
    }
}

impl<T: IntoTerm + Send + 'static> IntoTerm for Call<T> {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        ResourceArc::new(Running(Mutex::new(Box::new(self)))).encode(env)
    }
}

/// The next step, or `:pending`, after which exactly one `{tag, :wake}` arrives.
#[rustler::nif]
fn poll<'a>(env: Env<'a>, call: &Running, tag: Term<'a>) -> Term<'a> {
    let mut call = lock(&call.0);
    loop {
        let alarm = Arc::new(Alarm::default());
        match call.poll(env, &Waker::from(alarm.clone())) {
            Poll::Ready(step) => return step,
            Poll::Pending if alarm.set(tag) => return atoms::pending().encode(env),
            Poll::Pending => {}
        }
    }
}
