/* impostor trickle|flood NAME: listens where a collector of that name would, and answers each question without end. */
#include "lab.h"
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char **argv) {
  static char text[65536];
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "pintop-4/%s", argv[argc - 1]);
  int listener = socket(AF_UNIX, SOCK_STREAM, 0), is_slow = !strcmp(argv[1], "trickle");
  MUST(!bind(listener, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) && !listen(listener, 8));
  dprintf(1, "listening\n");
  for (;;) {
    int client = accept(listener, NULL, NULL);
    if (read(client, text, sizeof text) > 0) {
      dprintf(1, "asked\n");
      memset(text, 'a', sizeof text);
      send(client, "{\"devices\":{\"", 13, MSG_NOSIGNAL);
      while (send(client, text, is_slow ? 1 : sizeof text, MSG_NOSIGNAL) > 0) usleep(is_slow * 100000);
    }
    close(client);
  }
}
