use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A free TCP port on loopback that no other `Port` gets, even while nothing listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock, which holds across processes.
    _reservation: UdpSocket,
}

impl Port {
    /// Picks one below the range that outgoing connections draw from.
    pub fn reserve() -> Self {
        let mut candidates = (0..1_000).map(|_| fastrand::u16(10_000..26_000));
        let found = candidates.find_map(|number| {
            let _reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self {
                number,
                _reservation,
            })
        });
        found.expect("a free port")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}
