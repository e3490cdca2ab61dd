# Answers /<source>/<name>... with the values that Rack finds there, in hex, one to a line.
require 'json'
require 'rack'
require 'rack/handler/webrick'

def values(names)
  found = names.reduce(yield) { |value, name| value.is_a?(Hash) ? value[name] : nil }
  [found].flatten.grep(String)
rescue StandardError
  []
end

app = lambda do |env|
  request = Rack::Request.new(env)
  source, *names = env['PATH_INFO'].split('/').drop(1)
  seen = case source
         when 'body'
           text = request.body.read
           request.body.rewind
           values(names) { request.POST } + values(names) { request.GET } + values(names) { JSON.parse(text) }
         when 'query' then values(names) { request.GET }
         when 'cookie' then values(names) { request.cookies }
         else values([]) { Rack::Auth::Basic::Request.new(env).then { |auth| auth.basic? && auth.credentials.join(':') } }
         end
  [200, {}, seen.map { |value| "#{value.unpack1('H*')}\n" }]
end

Rack::Handler::WEBrick.run(app, Host: '127.0.0.1', Port: ENV.fetch('PORT'), AccessLog: [], Logger: WEBrick::Log.new(File::NULL))
