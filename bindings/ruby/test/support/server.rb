# frozen_string_literal: true

require "fileutils"
require "redis"
require "socket"
require "tmpdir"

# A real server on a free port of loopback.
class Server
  PROGRAM = ENV.fetch("REAPKIT_TEST_SERVER", "redis-server")

  attr_reader :port, :folder, :pid

  def self.free_port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }

  # `config` is lines for its configuration file. With `tls` it speaks nothing else.
  def initialize(*config, tls: nil, sentinel: false)
    @folder = Dir.mktmpdir("reapkit")
    @tls = tls
    # Another process may take the port first.
    3.times { return if boot(config, sentinel) }
    raise "the server did not start:\n#{File.read(log)}"
  end

  def url = "redis://127.0.0.1:#{port}"

  def socket = File.join(folder, "a socket")

  def client(**options)
    options = { ssl: true, ssl_params: @tls.client_params, **options } if @tls
    Redis.new(url: url, **options)
  end

  def stop
    Process.kill(:KILL, @pid)
    Process.wait(@pid)
    FileUtils.rm_rf(folder)
  end

  private

  def log = File.join(folder, "log")

  def boot(config, sentinel)
    @port = Server.free_port
    listen = @tls ? ["port 0", "tls-port #{port}", *@tls.server_config] : ["port #{port}"]
    file = File.join(folder, "server.conf")
    File.write(file,
               ["bind 127.0.0.1", "dir #{folder}", 'save ""', "unixsocket \"#{socket}\"", *listen, *config].join("\n"))
    @pid = spawn(PROGRAM, file, *("--sentinel" if sentinel), %i[out err] => log)
    until File.read(log).match?(/ready to accept|Sentinel ID/i)
      return false if Process.wait(@pid, Process::WNOHANG)

      sleep 0.005
    end
    true
  end
end
