# frozen_string_literal: true

require "openssl"

# An authority, with a certificate for a server on loopback and one for a client.
class Certificates
  def initialize(folder)
    @folder = folder
    authority = issue("ca", nil, "basicConstraints" => "CA:TRUE")
    issue("server", authority, "subjectAltName" => "IP:127.0.0.1")
    issue("client", authority, "extendedKeyUsage" => "clientAuth")
  end

  def path(name) = File.join(@folder, name)

  def server_config
    ["tls-cert-file #{path("server.crt")}", "tls-key-file #{path("server.key")}", "tls-ca-cert-file #{path("ca.crt")}"]
  end

  def client_params
    cert = OpenSSL::X509::Certificate.new(File.read(path("client.crt")))
    { ca_file: path("ca.crt"), cert: cert, key: OpenSSL::PKey.read(File.read(path("client.key"))) }
  end

  private

  def issue(name, authority, extensions)
    key = OpenSSL::PKey::EC.generate("prime256v1")
    cert = unsigned(name, key)
    issuer, issuer_key = authority || [cert, key]
    cert.issuer = issuer.subject
    extensions.each { cert.add_extension(OpenSSL::X509::ExtensionFactory.new.create_extension(*_1)) }
    File.write(path("#{name}.crt"), cert.sign(issuer_key, "SHA256").to_pem)
    File.write(path("#{name}.key"), key.to_pem)
    [cert, key]
  end

  def unsigned(name, key)
    OpenSSL::X509::Certificate.new.tap do |cert|
      cert.version = 2
      cert.serial = name.sum
      cert.subject = OpenSSL::X509::Name.parse("/CN=#{name}")
      cert.public_key = key
      cert.not_before = Time.now - 3600
      cert.not_after = Time.now + 3600
    end
  end
end
