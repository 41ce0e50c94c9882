/* Resolves HOST as Node.js does on Alpine, connects to PORT, and prints the reply's first line. */
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

int main(int count, char **words) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_ADDRCONFIG}, *found;
    char line[100];
    int error = getaddrinfo(words[1], words[2], &hints, &found);
    if (error) return puts(gai_strerror(error)), 1;
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(fd, found->ai_addr, found->ai_addrlen)) return perror("connect"), 1;
    dprintf(fd, "GET /musl HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", words[1]);
    return !fgets(line, sizeof line, fdopen(fd, "r")) || fputs(line, stdout) < 0;
}
