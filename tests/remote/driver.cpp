// The driver program of the tests. Its argument says what kind it is.
#include <unistd.h>

#include <string>
#include <string_view>

#include "remote/toy.hpp"
#include "stepgraph/remote/isolated.hpp"
#include "stepgraph/remote/serve.hpp"

namespace {

namespace sg = stepgraph;
namespace rpc = sg::detail::rpc;

/// Greets as the next version of the protocol would.
sg::Status come_from_the_future() {
  rpc::SocketChannel channel(rpc::SocketChannel::Side::driver,
                             sg::detail::FileDescriptor(rpc::driver_socket),
                             sg::shared_memory(sizeof(rpc::Mailboxes)).value());
  rpc::Patience patience;
  rpc::Message hello;
  STEPGRAPH_TRY(channel.receive(hello, patience));
  rpc::Writer reply;
  reply.raw(std::span(hello.bytes).subspan(1, 1)).number(0);
  reply.blob(rpc::signature).number(rpc::protocol_version + 1);
  return channel.send(reply.view(), -1, patience);
}

sg::Status serve(std::string_view kind, const std::string& program) {
  if (kind == "future") return come_from_the_future();
  if (kind == "middleman") {
    return sg::remote::serve<toy::Op>(
        sg::remote::IsolatedDevice<toy::Op>::spawn({program, "numbered"}).value());
  }
  const std::string version = kind == "numbered" ? std::to_string(::getpid()) : "1";
  return sg::remote::serve<toy::Op>(toy::Device{.armed = true, .release = version});
}

}  // namespace

int main(int argc, char** argv) { return serve(argc > 1 ? argv[1] : "", argv[0]) ? 0 : 1; }
