use std::process::Command;

use tempfile::TempDir;

const NAMES: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1";
const LEAF: &str = "basicConstraints=CA:FALSE";

/// An authority with a server's and a client's certificate, made by `openssl`. Methods give paths.
#[derive(Debug)]
pub struct Certificates {
    folder: TempDir,
    server: &'static str,
}

impl Certificates {
    /// The server's is for `localhost` and `127.0.0.1`.
    pub fn generate() -> Self {
        Self::for_names(NAMES)
    }

    /// The server's is for a name that nothing connects to.
    pub fn for_another_host() -> Self {
        Self::for_names("subjectAltName=DNS:elsewhere.invalid")
    }

    /// The server presents the authority's own, as after a plain `openssl req -x509`.
    pub fn self_signed() -> Self {
        Self {
            server: "ca",
            ..Self::generate()
        }
    }

    fn for_names(names: &str) -> Self {
        let folder = TempDir::with_prefix("reapkit-").unwrap();
        let signed = format!("-CA ca.crt -CAkey ca.key -addext {LEAF}");
        for (name, rest) in [
            ("ca", format!("-addext {NAMES}")),
            ("server", format!("{signed} -addext {names}")),
            ("client", signed),
        ] {
            let args = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                 -subj /CN={name} -keyout {name}.key -out {name}.crt {rest}"
            );
            let mut openssl = Command::new("openssl");
            let output = openssl.args(args.split(' ')).current_dir(&folder).output();
            let output = output.expect("openssl 3 is installed");
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        Self {
            folder,
            server: "server",
        }
    }

    /// The authority's certificate.
    pub fn ca(&self) -> String {
        self.path("ca.crt")
    }

    /// The client's certificate.
    pub fn client_cert(&self) -> String {
        self.path("client.crt")
    }

    /// The client's key.
    pub fn client_key(&self) -> String {
        self.path("client.key")
    }

    /// The server's certificate.
    pub fn server_cert(&self) -> String {
        self.path(&format!("{}.crt", self.server))
    }

    /// The server's key.
    pub fn server_key(&self) -> String {
        self.path(&format!("{}.key", self.server))
    }

    pub(crate) fn server_config(&self, port: u16) -> String {
        format!(
            "port 0\ntls-port {port}\ntls-cert-file {:?}\ntls-key-file {:?}\ntls-ca-cert-file {:?}\n\
             tls-auth-clients no\ntls-replication yes",
            self.server_cert(),
            self.server_key(),
            self.ca()
        )
    }

    fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }
}
