//! The core's results as Elixir terms.

use std::collections::BTreeMap;
use std::sync::Mutex;

use bytes::Bytes;
use reapkit::{
    Counters, Death, Error, Event, Level, ListError, Orphan, Outcome, Owner, Recovery, Report,
    Status,
};
use rustler::types::atom::{nil, ok};
use rustler::{Atom, Encoder, Env, NewBinary, Resource, ResourceArc, Term};

use crate::{atoms, lock};

/// A larger payload is lent to the VM, since copying it would hold up a scheduler.
const MOST_BYTES_COPIED: usize = 64 * 1024;

/// As [`Encoder`], but it can be implemented for the core's types, and takes their ownership.
pub trait IntoTerm {
    fn into_term(self, env: Env<'_>) -> Term<'_>;
}

/// One of the core's fixed names, as an atom.
struct Name(&'static str);

impl IntoTerm for Name {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        Atom::from_str(env, self.0).unwrap_or(nil()).encode(env)
    }
}

fn map<'a>(env: Env<'a>, pairs: impl IntoIterator<Item = (Term<'a>, Term<'a>)>) -> Term<'a> {
    let pairs = Vec::from_iter(pairs);
    Term::map_from_pairs(env, &pairs).unwrap_or_else(|_| Term::map_new(env))
}

macro_rules! elixir_struct {
    ($env:ident, $module:ident { $($field:ident: $value:expr),+ $(,)? }) => {{
        let module = Name(concat!("Elixir.Reapkit.", stringify!($module)));
        map($env, [
            (Name("__struct__").into_term($env), module.into_term($env)),
            $((Name(stringify!($field)).into_term($env), $value.into_term($env))),+
        ])
    }};
}

macro_rules! as_encoded {
    ($($plain:ty),+) => {$(
        impl IntoTerm for $plain {
            fn into_term(self, env: Env<'_>) -> Term<'_> {
                self.encode(env)
            }
        }
    )+};
}

as_encoded!(bool, u64, f64, String, Atom);

impl<T: Resource> IntoTerm for ResourceArc<T> {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        self.encode(env)
    }
}

impl IntoTerm for () {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        nil().encode(env)
    }
}

impl<T: IntoTerm> IntoTerm for Option<T> {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        self.map(|value| value.into_term(env)).encode(env)
    }
}

impl<T: IntoTerm> IntoTerm for Vec<T> {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        Vec::from_iter(self.into_iter().map(|item| item.into_term(env))).encode(env)
    }
}

impl<T: IntoTerm> IntoTerm for reapkit::Result<T> {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        match self {
            Ok(value) => (ok(), value.into_term(env)).encode(env),
            Err(error) => error.into_term(env),
        }
    }
}

/// `{:error, %Reapkit.Error{}}`.
impl IntoTerm for Error {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        env.error_tuple(elixir_struct!(
            env,
            Error {
                __exception__: true,
                kind: Name(self.kind().as_str()),
                message: self.to_string(),
            }
        ))
    }
}

impl IntoTerm for BTreeMap<String, u64> {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        let encode = |(name, count): (String, u64)| (name.encode(env), count.encode(env));
        map(env, self.into_iter().map(encode))
    }
}

impl IntoTerm for Counters {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        let encode = |(name, total): (_, u64)| (Name(name).into_term(env), total.encode(env));
        map(env, self.iter().map(encode))
    }
}

struct Lent(Bytes);

#[rustler::resource_impl]
impl Resource for Lent {}

impl IntoTerm for Bytes {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        if self.len() <= MOST_BYTES_COPIED {
            return NewBinary::from_slice(env, &self).into();
        }
        let lent = ResourceArc::new(Lent(self));
        lent.make_binary(env, |lent| &lent.0).encode(env)
    }
}

/// Converts a type whose Elixir struct has the same name and, unless given a value, the same fields.
macro_rules! mirror {
    ($type:ident as $it:ident { $($field:ident $(: $value:expr)?),+ $(,)? }) => {
        impl IntoTerm for $type {
            fn into_term(self, env: Env<'_>) -> Term<'_> {
                let $it = self;
                elixir_struct!(env, $type { $($field: mirror!($it.$field $(, $value)?)),+ })
            }
        }
    };
    ($it:ident.$field:ident) => { $it.$field };
    ($it:ident.$field:ident, $value:expr) => { $value };
}

mirror!(Outcome as it { verdict: Name(it.verdict.as_str()), count });
mirror!(Report as it { requeued, killed, waiting, errors });
mirror!(ListError as it { key, message });
mirror!(Status as it { owners, orphans, notices, errors });
mirror!(Owner as it { id, layout: Name(it.layout), state: Name(it.state.as_str()), silent_ms, holds });
mirror!(Orphan as it { owner, queue, jid, job_class, count, age_ms });
mirror!(Recovery as it { payload, jid, job_class, queue, count, owner });

/// A death whose handler has yet to run.
struct Notice(Mutex<Option<Death>>);

#[rustler::resource_impl]
impl Resource for Notice {}

#[rustler::nif]
fn confirm<'a>(env: Env<'a>, notice: &Notice) -> Term<'a> {
    let death = lock(&notice.0).take();
    death.map(|death| death.confirm()).into_term(env)
}

impl IntoTerm for Event {
    fn into_term(self, env: Env<'_>) -> Term<'_> {
        match self {
            Self::Recovered(job) => (atoms::recovered(), job.into_term(env)).encode(env),
            Self::Death(death) => {
                let job = death.job.clone();
                let fields = elixir_struct!(
                    env,
                    Death {
                        payload: job.payload,
                        jid: job.jid,
                        job_class: job.job_class,
                        queue: job.queue,
                        count: job.count,
                        owner: job.owner,
                        id: death.id.clone(),
                        died_at: death.died_at,
                    }
                );
                let notice = ResourceArc::new(Notice(Mutex::new(Some(death))));
                (atoms::death(), fields, notice).encode(env)
            }
            Self::Log(Level::Info, line) => (atoms::log(), atoms::info(), line).encode(env),
            Self::Log(_, line) => (atoms::log(), atoms::warning(), line).encode(env),
            _ => nil().encode(env),
        }
    }
}
