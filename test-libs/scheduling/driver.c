/* Sends an input down the route of its commonest letter, and logs that letter to the file `letters`. Seeds are runs of
   one letter, so the log shows which seed each mutant came from. */
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

void route_a(void), route_b(void);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  long lead = 0;
  for (size_t i = 0; i < size; i++) lead += (data[i] == 'A') - (data[i] == 'B');
  if (lead >= 64) route_a();
  if (lead <= -64) route_b();
  int log = open("letters", O_WRONLY | O_CREAT | O_APPEND, 0600);
  write(log, lead > 0 ? "A" : lead < 0 ? "B" : "-", 1);
  close(log);
  return 0;
}
