/* A baseline: sends each UDP datagram straight back, with recvmmsg and sendmmsg. It listens on a
 * free loopback port, which it prints, and runs until it is killed. */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "dataplane/wire/message.h"

/* Both as in the socket driver. */
#define BURST 32
#define RECEIVE_BUFFER_BYTES (4 << 20)

static int listen_on_loopback(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int bytes = RECEIVE_BUFFER_BYTES;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &size) != 0)
		err(EXIT_FAILURE, "cannot listen");
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) != 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
	printf("reflecting at 127.0.0.1:%u\n", ntohs(address.sin_port));
	fflush(stdout);
	return fd;
}

static void reflect_burst(int fd)
{
	uint8_t payloads[BURST][WIRE_PAYLOAD_MAX];
	struct sockaddr_in peers[BURST];
	struct iovec vectors[BURST];
	struct mmsghdr messages[BURST];

	for (size_t i = 0; i < BURST; i++) {
		vectors[i] = (struct iovec){payloads[i], sizeof(payloads[i])};
		messages[i].msg_hdr = (struct msghdr){
			.msg_name = &peers[i],
			.msg_namelen = sizeof(peers[i]),
			.msg_iov = &vectors[i],
			.msg_iovlen = 1,
		};
	}

	int count = recvmmsg(fd, messages, BURST, MSG_WAITFORONE, NULL);

	for (int i = 0; i < count; i++)
		vectors[i].iov_len = messages[i].msg_len;
	if (count > 0)
		sendmmsg(fd, messages, count, 0);
}

int main(void)
{
	int fd = listen_on_loopback();

	for (;;)
		reflect_burst(fd);
}
