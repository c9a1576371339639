# See main.go.
require "socket"

mode, *command = ARGV
events = IO.new(3, "w")
child = spawn(*command, 3 => 3)
unless mode == "default"
  %w[HUP INT USR1 TERM].each do |name|
    trap(name) do |number|
      events.syswrite("launcher received #{number}\n")
      Process.kill(name, child) if mode == "forward" && %w[TERM INT].include?(name)
    end
  end
end
listener = TCPServer.new("127.0.0.1", 0) if mode == "listen"
events.syswrite("launcher ready\n")
Process.wait(child)
listener&.close
