# From the repository's root: docker build -f examples/workload/Dockerfile -t podupdate-workload:dev .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -buildvcs=false -trimpath -o /workload ./examples/workload

FROM scratch
COPY --from=build /workload /workload
USER 65532
ENTRYPOINT ["/workload"]
