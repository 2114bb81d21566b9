package nat

import (
	"encoding/xml"
	"fmt"
	"log"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const wanService = "urn:schemas-upnp-org:service:WANIPConnection:1"

// actRouter is a mock of a router's UPnP service, given its inner and outer
// address. It forwards ports in earnest.
func actRouter(args []string) {
	inner, outer := args[0], args[1]
	http.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<root xmlns="urn:schemas-upnp-org:device-1-0"><device><serviceList><service>
			<serviceType>%s</serviceType><controlURL>/</controlURL></service></serviceList></device></root>`, wanService)
	})
	http.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			Body struct {
				Action struct {
					XMLName                          xml.Name
					NewExternalPort, NewInternalPort int
					NewInternalClient                string
				} `xml:",any"`
			}
		}
		sure(0, xml.NewDecoder(r.Body).Decode(&call))
		action := call.Body.Action
		switch action.XMLName.Local {
		case "AddPortMapping":
			rule := fmt.Sprintf("iifname eth0 tcp dport %d dnat to %s:%d", action.NewExternalPort, action.NewInternalClient, action.NewInternalPort)
			sure(exec.Command("nft", "add rule ip home forwarded "+rule).Output())
		case "DeletePortMapping":
			sure(exec.Command("nft", "flush chain ip home forwarded").Output())
		}
		log.Println(action.XMLName.Local, action.NewExternalPort)
		fmt.Fprintf(w, `<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
			<Response><NewExternalIPAddress>%s</NewExternalIPAddress></Response></Body></Envelope>`, outer)
	})
	web := sure(net.Listen("tcp", inner+":5000"))
	go func() { log.Panic(http.Serve(web, nil)) }()

	searches := sure(net.ListenMulticastUDP("udp4", sure(net.InterfaceByName("lan")), &net.UDPAddr{IP: net.IPv4(239, 255, 255, 250), Port: 1900}))
	log.Println("ready")
	for packet := make([]byte, 2048); ; {
		if n, from, err := searches.ReadFrom(packet); err == nil && strings.Contains(string(packet[:n]), wanService) {
			sure(searches.WriteTo(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nST: %s\r\nUSN: uuid:mock\r\nLOCATION: http://%s/\r\n\r\n", wanService, web.Addr()), from))
		}
	}
}

func TestUPnPOpensTheOwnersPortAndClosesIt(t *testing.T) {
	l := newLab(t)
	ours := l.home("ours", 1, symmetric)
	router := ours.act("router", ours.subnet+"1", ours.ip)
	router.AwaitLog("ready")
	owner := l.startSort(ours.laptop("owner"), 1, "--upnp")
	invite := owner.Invite

	owner.Signal(syscall.SIGINT)
	owner.Wait()
	router.AwaitLog("DeletePortMapping 4001")
	owner.Restart()
	l.home("theirs", 1, symmetric).laptop("v").join(invite)
	l.checkSort(owner)
}

func TestUPnPWithoutARouterWarns(t *testing.T) {
	l := newLab(t)
	owner := l.home("ours", 1, symmetric).laptop("owner").rig().Owner("bootstrap", "--listen", "4001", "--upnp")
	owner.AwaitLog("the port was not forwarded")
	owner.AwaitLog("only on this machine or its local network")
}
