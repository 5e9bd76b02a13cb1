# frozen_string_literal: true

module Reapkit
  class Host
    # Turns the host's `ssl_params` into reapkit's `tls_` options.
    module Tls
      class << self
        def options(ssl_params, given)
          require "openssl"
          params = ssl_params.to_h.transform_keys(&:to_sym)
          options = { tls_cert: chain(params), tls_key: pem(params[:key]) }.compact
          return options.update(tls_insecure: true) if params[:verify_mode] == OpenSSL::SSL::VERIFY_NONE

          check_trust(params) unless given.key?(:tls_ca) || given[:tls_insecure]
          options.update(tls_ca: authorities(params))
        end

        private

        # To guess at these would trust more servers, or fewer, than the host does.
        def check_trust(params)
          unreadable = %i[cert_store verify_callback].find { params[_1] }
          unreadable ||= "verify_hostname: false" if params[:verify_hostname] == false
          RedisSettings.refuse("#{unreadable} in ssl_params", "tls_ca: or tls_insecure: true") if unreadable
        end

        def authorities(params)
          file, folder = params.values_at(:ca_file, :ca_path)
          return (file || folder)&.to_s unless file && folder

          paths = [file, *Dir.children(folder).map { File.join(folder, _1) }]
          paths.select { File.file?(_1) }.map { File.binread(_1) }.grep(/-----BEGIN CERTIFICATE/).join("\n")
        end

        def chain(params)
          leaf = pem(params[:cert])
          rest = Array(params[:extra_chain_cert])
          return leaf if leaf.nil? || rest.empty?

          [File.file?(leaf) ? File.read(leaf) : leaf, *rest.map(&:to_pem)].join("\n")
        end

        # An OpenSSL object becomes PEM text. Paths and text are read by the core.
        def pem(value) = value.respond_to?(:to_pem) ? value.to_pem : value&.to_s
      end
    end
  end
end
